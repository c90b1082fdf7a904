//! The modes, models and levels of effort that an agent offers in a session.

use hotplate_sdk::prelude::*;

use crate::connection::items;

const MOST_LISTED: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Mode,
    Model,
    Effort,
}

#[derive(Clone, Default)]
pub struct Choices {
    /// For `session/set_config_option`. Agents from before that have a method for each setting.
    option_id: Option<String>,
    pub current: Option<String>,
    /// Ids, and names for people.
    pub offered: Vec<(String, Option<String>)>,
}

#[derive(Default)]
pub struct Options([Choices; 3]);

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}

impl Options {
    pub fn get(&self, setting: Setting) -> &Choices {
        &self.0[setting as usize]
    }

    pub fn assume(&mut self, setting: Setting, value: &str) {
        self.0[setting as usize].current = Some(value.to_owned());
    }

    /// Takes what a response or an update says about them.
    pub fn learn(&mut self, news: &Value) {
        let older = [
            (Setting::Mode, "modes", "availableModes", "id", "currentModeId"),
            (Setting::Model, "models", "availableModels", "modelId", "currentModelId"),
        ];
        for (setting, key, list, id, current) in
            older.into_iter().filter(|(_, key, ..)| news[key].is_object())
        {
            let offered = items(&news[key][list])
                .filter_map(|item| Some((text(&item[id])?, text(&item["name"]))))
                .collect();
            self.0[setting as usize] =
                Choices { option_id: None, current: text(&news[key][current]), offered };
        }
        if let Some(mode) = news["currentModeId"].as_str() {
            self.assume(Setting::Mode, mode);
        }
        if news["configOptions"].is_array() {
            // The list is always whole, and a model may have no levels of effort.
            self.0[Setting::Effort as usize] = Choices::default();
        }
        for (setting, category) in
            [(Setting::Mode, "mode"), (Setting::Model, "model"), (Setting::Effort, "thought_level")]
        {
            let find = |key: &str| items(&news["configOptions"]).find(|option| option[key] == category);
            let Some(option) = find("id").or_else(|| find("category")) else { continue };
            // The values may be in groups.
            let values = items(&option["options"])
                .flat_map(|item| std::iter::once(item).chain(items(&item["options"])));
            let offered =
                values.filter_map(|item| Some((text(&item["value"])?, text(&item["name"])))).collect();
            self.0[setting as usize] =
                Choices { option_id: text(&option["id"]), current: text(&option["currentValue"]), offered };
        }
    }
}

impl Choices {
    fn ids(&self) -> impl Iterator<Item = &str> {
        self.offered.iter().map(|(id, _)| &**id)
    }

    pub fn offers(&self, id: &str) -> bool {
        self.ids().any(|offered| offered == id)
    }

    /// `id` itself, or else the only offer that is `<provider>/<id>`.
    pub fn qualify(&self, id: &str) -> String {
        let candidates: Vec<_> = self
            .ids()
            .filter(|offered| offered.split_once('/').is_some_and(|(_, rest)| rest == id))
            .collect();
        match candidates[..] {
            [only] if !self.offers(id) => only.to_owned(),
            _ => id.to_owned(),
        }
    }

    /// "it has …", without `prefix`, for the error about `wanted`.
    pub fn listing(&self, wanted: &str, prefix: &str) -> String {
        let ids: Vec<&str> = self.ids().map(|id| id.strip_prefix(prefix).unwrap_or(id)).collect();
        let hint = hotplate_protocol::did_you_mean(wanted, ids.iter().copied());
        match ids.len() {
            0 => "it offers none".to_owned(),
            1..=MOST_LISTED => format!("it has {}{hint}", ids.join(", ")),
            all => format!(
                "it has {} and {} more, which GetModels lists{hint}",
                ids[..MOST_LISTED].join(", "),
                all - MOST_LISTED
            ),
        }
    }

    /// The request that picks `value`.
    pub fn request(&self, setting: Setting, session: &str, value: &str) -> (&'static str, Value) {
        match (&self.option_id, setting) {
            (Some(id), _) => {
                ("session/set_config_option", json!({ "sessionId": session, "configId": id, "value": value }))
            }
            (None, Setting::Mode) => ("session/set_mode", json!({ "sessionId": session, "modeId": value })),
            (None, _) => ("session/set_model", json!({ "sessionId": session, "modelId": value })),
        }
    }
}
